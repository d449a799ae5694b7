//go:build linux

package child

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"syscall"
	"unsafe"
)

// script is a list of system calls for a child to make.
type script struct {
	steps []*step
	// pinned keeps alive, and off any stack, what the steps know only by address.
	pinned []any
	err    error
	// stderr is the number that the sandbox's standard error has at the moment.
	stderr uintptr
}

// step is one system call. Its arguments are read, and its result is written,
// through pointers, so that a later step can use a descriptor that this one opens.
type step struct {
	name      string
	number    uintptr
	arguments [6]*uintptr
	result    *uintptr
	tolerated []syscall.Errno
	words     [7]uintptr // where those point, unless told otherwise
}

// call adds a step. An argument is a number, a string, a pointer or slice, or
// an earlier step, which stands for its result.
func (s *script) call(name string, number uintptr, arguments ...any) *step {
	next := &step{name: name, number: number}
	next.result = &next.words[len(next.arguments)]
	for i := range next.arguments {
		next.arguments[i] = &next.words[i]
	}
	for i, argument := range arguments {
		if earlier, ok := argument.(*step); ok {
			next.arguments[i] = earlier.result
		} else {
			next.words[i] = s.word(argument)
		}
	}
	s.steps = append(s.steps, next)
	return next
}

func (s *script) word(argument any) uintptr {
	switch value := reflect.ValueOf(argument); {
	case value.CanInt():
		return uintptr(value.Int())
	case value.CanUint():
		return uintptr(value.Uint())
	case value.Kind() == reflect.String:
		text, err := syscall.BytePtrFromString(value.String())
		if err != nil {
			s.fail(fmt.Errorf("%q holds a NUL", argument))
		}
		return s.word(text)
	default:
		s.pinned = append(s.pinned, argument)
		return value.Pointer()
	}
}

// fail keeps the script from being played, unless err is nil.
func (s *script) fail(err error) { s.err = errors.Join(s.err, err) }

// list returns strings as execve takes them.
func (s *script) list(texts []string) []uintptr {
	words := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		words[i] = s.word(text)
	}
	return words
}

// unless names the errors that do not end the child.
func (s *step) unless(tolerated ...syscall.Errno) { s.tolerated = tolerated }

// play makes the calls, and exits at the first that fails. It runs after the
// fork, so it may not allocate, grow its stack or store a pointer.
// A build with both -race and -cover breaks that rule: its counters call the race detector.
//
//go:nosplit
//go:norace
func (s *script) play() {
	var name string
	var errno syscall.Errno
	for i := 0; i < len(s.steps) && errno == 0; i++ {
		next := s.steps[i]
		name = next.name
		a := &next.arguments
		*next.result, _, errno = syscall.RawSyscall6(next.number, *a[0], *a[1], *a[2], *a[3], *a[4], *a[5])
		for _, tolerated := range next.tolerated {
			if errno == tolerated {
				errno = 0
			}
		}
	}
	number := [...]byte{0, '0' + byte(errno/100), '0' + byte(errno/10%10), '0' + byte(errno%10)}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, s.stderr, uintptr(unsafe.Pointer(unsafe.StringData(name))), uintptr(len(name)), 0, 0, 0)
	_, _, _ = syscall.RawSyscall6(syscall.SYS_WRITE, s.stderr, uintptr(unsafe.Pointer(&number)), uintptr(len(number)), 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(syscall.SYS_EXIT_GROUP, 125, 0, 0, 0, 0, 0)
	}
}

// Failure reads a child's last line on standard error. The errno is 0 if no step failed.
func Failure(line string) (step string, errno syscall.Errno) {
	step, digits, _ := strings.Cut(line, "\x00")
	number, _ := strconv.ParseUint(digits, 10, 16)
	return step, syscall.Errno(number)
}
