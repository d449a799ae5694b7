package e2b

func (s *Server) processRoutes() {}
