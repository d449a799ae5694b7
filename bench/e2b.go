//go:build linux

package main

import (
	_ "embed"
	"fmt"
	"os"
	"strings"
)

func init() { suites["e2b"] = e2bSDK }

//go:embed e2b_client.cjs
var e2bClient string

func e2bSDK(b *bench) error {
	node, modules, image := os.Getenv("GLOVEBOX_TEST_NEW_NODE"), os.Getenv("GLOVEBOX_TEST_NODE_MODULES"), os.Getenv("GLOVEBOX_TEST_DOCKER_IMAGE")
	if node == "" || modules == "" || image == "" {
		fmt.Println("\nThe e2b suite needs GLOVEBOX_TEST_NEW_NODE, GLOVEBOX_TEST_NODE_MODULES and GLOVEBOX_TEST_DOCKER_IMAGE, which .ci/run sets.")
		return nil
	}
	s, err := b.serve("--e2b-listen", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer s.stop()
	client := b.command(node+"/bin/node", "--eval", e2bClient)
	client.Env = append(client.Env, "NODE_PATH="+modules, "E2B_API_URL="+s.e2bURL, "E2B_SANDBOX_URL="+s.e2bURL, "E2B_API_KEY="+s.token)
	send, stop, err := startWorker(client)
	if err != nil {
		return err
	}
	defer stop()
	_, err = b.compare("E2B's SDK against docker run (target: 0.25)",
		b.process("docker run", "42", "docker", append(strings.Fields(dockerRun), image, "echo", "42")...),
		entrant{name: "create, one command and kill", run: send})
	return err
}
