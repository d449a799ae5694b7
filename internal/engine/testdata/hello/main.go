// Command hello is the one file of an image in a test. It names the folders that it could write to.
package main

import "os"

func main() {
	said := "hello"
	for _, folder := range os.Args[1:] {
		if os.WriteFile(folder+"/new", nil, 0o600) == nil {
			said += " " + folder
		}
	}
	os.Stdout.WriteString(said + "\n")
	os.Stdin.Read(make([]byte, 1))
}
