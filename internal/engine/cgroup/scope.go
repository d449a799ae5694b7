//go:build linux

package cgroup

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/godbus/dbus/v5"
	"golang.org/x/sys/unix"
)

func systemdRuns() bool { return unix.Access("/run/systemd/system", unix.F_OK) == nil }

// enterScope has systemd move this process to a new, delegated scope, and returns its folder.
func enterScope() (string, error) {
	if !systemdRuns() {
		return "", errors.New("systemd is not running")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	conn, err := dialSystemd(ctx)
	if err != nil {
		return "", err
	}
	defer conn.Close()

	type property struct {
		Name  string
		Value dbus.Variant
	}
	type unit struct {
		Name       string
		Properties []property
	}
	name := fmt.Sprintf("glovebox_%d_%.8s.scope", os.Getpid(), rand.Text())
	call := conn.Object("org.freedesktop.systemd1", "/org/freedesktop/systemd1").CallWithContext(ctx,
		"org.freedesktop.systemd1.Manager.StartTransientUnit", 0, name, "fail", []property{
			{"Description", dbus.MakeVariant("Glovebox sandboxes")},
			{"PIDs", dbus.MakeVariant([]uint32{uint32(os.Getpid())})},
			{"Delegate", dbus.MakeVariant(true)},
			{"CollectMode", dbus.MakeVariant("inactive-or-failed")},
		}, []unit{})
	if call.Err != nil {
		return "", call.Err
	}
	for ctx.Err() == nil { // the call only queues the job
		if group := groupsOf("self")[""]; filepath.Base(group) == name {
			return filepath.Join(mountPoint, group), nil
		}
		time.Sleep(time.Millisecond)
	}
	return "", fmt.Errorf("%s did not start", name)
}

// dialSystemd uses the manager's own socket, which is there also when no bus daemon is.
func dialSystemd(ctx context.Context) (*dbus.Conn, error) {
	folder, user := "/run", strconv.Itoa(os.Geteuid())
	if user != "0" {
		folder = "/run/user/" + user
	}
	conn, err := dbus.Dial("unix:path="+folder+"/systemd/private", dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(user)}); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
