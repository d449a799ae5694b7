//go:build linux

// Command bareinit is the least that takes a kernel from its initramfs to a program on a block device.
// The microvm suite boots it, for the time that QEMU takes alone.
package main

import (
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	modules, _ := filepath.Glob("/*.ko*")
	for _, name := range modules {
		module, err := os.Open(name)
		check(err)
		flags := 0
		if filepath.Ext(name) != ".ko" {
			flags = unix.MODULE_INIT_COMPRESSED_FILE
		}
		check(unix.FinitModule(int(module.Fd()), "", flags))
	}
	check(unix.Mount("dev", "/dev", "devtmpfs", 0, ""))
	check(unix.Mount("/dev/vda", "/image", "erofs", unix.MS_RDONLY, ""))
	check(unix.Exec(os.Args[1], os.Args[1:], nil))
}
