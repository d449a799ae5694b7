package untar

import (
	"os"
	"path/filepath"
)

// PartPrefix begins the name of a folder that MakeWhole is still filling.
const PartPrefix = "part-"

// MakeWhole has fill write a new folder, which appears whole or not at all. Another process may get there first.
func MakeWhole(folder string, fill func(part string) error) error {
	if err := os.MkdirAll(filepath.Dir(folder), 0o700); err != nil {
		return err
	}
	part, err := os.MkdirTemp(filepath.Dir(folder), PartPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(part)
	if err := fill(part); err != nil {
		return err
	}
	err = os.Rename(part, folder)
	if _, missing := os.Stat(folder); missing != nil {
		return err
	}
	return nil
}
