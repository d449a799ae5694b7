//go:build linux

package main

import "testing"

func TestE2BFiles(t *testing.T) {
	withEachSDK(t, "files.cjs", "[server]\nmax_body = \"48m\"\n[kept]\ndisk_size = \"32m\"\n[profiles.standard]\nscratch = \"32m\"\n")
}

func TestE2BWatchers(t *testing.T) { withEachSDK(t, "watch.cjs", "") }
