// Command static is the one file of an image that has no Python. It prints its
// arguments and then copies its input, or with "serve" echoes one connection.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
)

func main() {
	if len(os.Args) != 2 || os.Args[1] != "serve" {
		fmt.Printf("%q\n", os.Args[1:])
		io.Copy(os.Stdout, os.Stdin)
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:8000")
	if err != nil {
		panic(err)
	}
	fmt.Println("up")
	conn, err := listener.Accept()
	if err != nil {
		panic(err)
	}
	// Hiding the types keeps Go from splice(2), with which Debian 12's runsc garbles the bytes.
	io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
}
