package image

import "io/fs"

func ownedByRoot(fs.FileInfo) bool { return false }
