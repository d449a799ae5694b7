//go:build linux

package main

import "testing"

func TestE2BLifecycle(t *testing.T) {
	t.Parallel()
	withEachSDK(t, "lifecycle.cjs", "")
}
