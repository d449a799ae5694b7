package store

// Caller is who asks for something.
type Caller struct {
	// ID is a token's ID, or "local" for whoever can open the store.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Entrance is the way in, such as "cli", "http", "mcp", "dify", "web" or "flow".
	Entrance string `json:"entrance"`
	Role     Role   `json:"-"`
	// Profiles are the ones that the caller may use. Empty means all that are not restricted.
	Profiles []string `json:"-"`
}

// String names the caller in the audit chain.
func (c Caller) String() string { return c.Name + " (" + c.ID + ")" }

// IsToken tells a token's holder from the operator, and from Glovebox itself.
func (c Caller) IsToken() bool { return IsID("tok", c.ID) }

// System is Glovebox itself, as the actor of recovery, retention and scheduled probes.
func System() Caller { return Caller{ID: "system", Name: "glovebox", Role: RoleAdmin} }

// Role is what a caller may do.
type Role string

// The roles.
const (
	// RoleRun starts runs, and sees only its own.
	RoleRun Role = "run"
	// RoleReview sees every run and decides approvals, and starts nothing.
	RoleReview Role = "review"
	RoleAdmin  Role = "admin"
)

// Can says whether the caller has a role. An admin has them all.
func (c Caller) Can(role Role) bool { return c.Role == role || c.Role == RoleAdmin }

// Sees says whether the caller may read what the caller with this ID started.
func (c Caller) Sees(ownerID string) bool { return c.ID == ownerID || c.Can(RoleReview) }
