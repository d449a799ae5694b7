//go:build linux

package inside

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/glovebox/glovebox/internal/engine"
	"github.com/glovebox/glovebox/internal/engine/cgroup"
	"github.com/glovebox/glovebox/internal/engine/native"
	"github.com/glovebox/glovebox/internal/engine/native/seccomp"
)

func init() {
	if len(os.Args) != 2 || os.Args[1] != Marker || os.Getpid() != 1 {
		return
	}
	fmt.Println(run())
	os.Exit(1) // the kernel panics, and QEMU ends
}

func run() error {
	if err := enterRoot(); err != nil {
		return err
	}
	stream, err := connect()
	if err != nil {
		return fmt.Errorf("connect to the host over vsock: %w", err)
	}
	order, err := readOrder(stream)
	if err != nil {
		return fmt.Errorf("read the host's order: %w", err)
	}
	if err := prepare(order); err != nil {
		return err
	}
	// The host limits the CPU. A second limit here would charge the code for the time that the machine was held back.
	order.Launch.Limits.CPUs, order.Launch.Limits.LowPriority = math.Inf(1), false
	// The writable folders are bounded devices, and need none of the rules that guard a filesystem of the host.
	box, err := native.StartWith(order.Launch, native.Extras{Stream: stream, Filter: seccomp.Filter})
	if err != nil {
		return err
	}
	r := &reporter{box: box}
	fmt.Print(Answer{})
	go box.WatchKills(func() { r.answer(unasked) }) // or the host would have to ask again and again, on the code's processor
	go func() {
		box.Wait()
		failure := box.Failure()
		r.noProgram.Store(errors.Is(failure, engine.ErrNoProgram))
		fmt.Println(failure)
		stream.Close() // the last copy, so the host now reads the end
	}()
	return serve(box, order.DiskBlocks > 0, r.answer)
}

// serve goes on after the init has ended, since the host still wants the counters, and the disk written out.
func serve(box *cgroup.Box, hasDisk bool, answer func(question byte)) error {
	for question := make([]byte, 1); ; answer(question[0]) {
		_, err := os.Stdin.Read(question)
		switch question[0] {
		case Freeze:
			err = cmp.Or(err, box.Freeze())
			for tries := 0; !box.Frozen() && tries < 100; tries++ {
				time.Sleep(time.Millisecond)
			}
			if hasDisk {
				unix.Sync()
			}
		case Thaw:
			err = cmp.Or(err, box.Thaw())
		case Count, Measure:
		default:
			err = cmp.Or(err, fmt.Errorf("there is no such question as %q", question))
		}
		if err != nil {
			return err
		}
	}
}

func connect() (*os.File, error) {
	fd, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	// The kernel waits 2 s by itself, which a busy host can miss.
	_ = unix.SetsockoptTimeval(fd, unix.AF_VSOCK, unix.SO_VM_SOCKETS_CONNECT_TIMEOUT, &unix.Timeval{Sec: 60})
	// Newer kernels count each small packet as over 500 bytes of this buffer, and end the connection when it is full.
	for _, option := range []int{unix.SO_VM_SOCKETS_BUFFER_MAX_SIZE, unix.SO_VM_SOCKETS_BUFFER_SIZE} {
		_ = unix.SetsockoptUint64(fd, unix.AF_VSOCK, option, 4<<20)
	}
	err = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		err = unix.Connect(fd, &unix.SockaddrVM{CID: unix.VMADDR_CID_HOST, Port: 1})
	}
	return os.NewFile(uintptr(fd), "the host's stream"), err
}

func prepare(order *Order) error {
	if _, err := term.MakeRaw(0); err != nil {
		return fmt.Errorf("set the console up: %w", err)
	}
	if err := unix.Settimeofday(new(unix.NsecToTimeval(order.Now.UnixNano()))); err != nil {
		return fmt.Errorf("set the clock: %w", err)
	}
	for name, value := range map[string]string{
		"kernel/printk":        "1", // a report on each kill for memory would keep the slow console busy
		"vm/overcommit_memory": "1", // or a program could not even reserve more than the machine has, as it can on a larger host
		// These bound what a killed supervisor loses of the disk, in hundredths of a second.
		"vm/dirty_expire_centisecs": "100", "vm/dirty_writeback_centisecs": "100",
		"vm/dirty_bytes": fmt.Sprint(32 << 20), // and this how long writing it out takes
	} {
		_ = os.WriteFile("/proc/sys/"+name, []byte(value), 0)
	}
	// The native engine takes the lower of its own limits and ours, which the kernel chose for a small machine.
	for _, resource := range []int{unix.RLIMIT_NPROC, unix.RLIMIT_SIGPENDING} {
		_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
	}
	return mountDevices(order)
}
