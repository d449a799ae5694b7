//go:build linux

package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/glovebox/glovebox/internal/record/store"
	"github.com/glovebox/glovebox/internal/server/api/apitest"
	"github.com/glovebox/glovebox/internal/testenv"
)

// bigramModel returns a GGUF file of a real Llama network, whose layers add nothing. So its output
// weights alone decide, and each token of a chain is followed by the next. Any other token ends the text.
func bigramModel(chains ...[]string) []byte {
	const width, unknown, control, userDefined, byteToken = 64, 2, 3, 4, 6
	tokens, kinds := []string{"<unk>", "<s>", "</s>"}, []int32{unknown, control, control}
	for b := range 256 {
		tokens, kinds = append(tokens, fmt.Sprintf("<0x%02X>", b)), append(kinds, byteToken)
	}
	plain := len(tokens)
	for _, token := range slices.Concat(chains...) {
		tokens, kinds = append(tokens, token), append(kinds, userDefined)
	}
	embedding, output := make([]float32, len(tokens)*width), make([]float32, len(tokens)*width)
	for id, token := range tokens {
		dimension, next := max(0, id-plain+1), "</s>"
		for _, chain := range chains {
			if at := slices.Index(chain, token); at >= 0 && at+1 < len(chain) {
				next = chain[at+1]
			}
		}
		embedding[id*width+dimension], output[slices.Index(tokens, next)*width+dimension] = 1, 10
	}

	// See docs/gguf.md in ggml.
	var file bytes.Buffer
	put := func(values ...any) {
		for _, value := range values {
			if text, ok := value.(string); ok {
				value = append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
			}
			_ = binary.Write(&file, binary.LittleEndian, value)
		}
	}
	const asUint32, asInt32, asFloat32, asString, asArray = uint32(4), uint32(5), uint32(6), uint32(8), uint32(9)
	numbers := map[string]uint32{"context_length": 8192, "embedding_length": width, "feed_forward_length": width, "block_count": 1, "attention.head_count": 1}
	tensors := map[string][]float32{"token_embd": embedding, "output": output}
	for _, name := range []string{"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"} {
		tensors["blk.0."+name] = make([]float32, width*width)
	}
	for _, name := range []string{"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"} {
		tensors[name] = slices.Repeat([]float32{1}, width)
	}
	put([]byte("GGUF"), uint32(3), uint64(len(tensors)), uint64(len(numbers)+5))
	for name, number := range numbers {
		put("llama."+name, asUint32, number)
	}
	put("general.architecture", asString, "llama", "tokenizer.ggml.model", asString, "llama", "llama.attention.layer_norm_rms_epsilon", asFloat32, float32(1e-5))
	put("tokenizer.ggml.token_type", asArray, asInt32, uint64(len(kinds)), kinds, "tokenizer.ggml.tokens", asArray, asString, uint64(len(tokens)))
	for _, token := range tokens {
		put(token)
	}
	var weights []float32
	for name, values := range tensors {
		put(name+".weight", uint32(2), uint64(width), uint64(len(values)/width), uint32(0), uint64(4*len(weights)))
		weights = append(weights, values...)
	}
	put(make([]byte, -file.Len()&31), weights)
	return file.Bytes()
}

// TestAgentWithLlamaServer has llama.cpp's server render the tools, parse the call and take its result.
// The model is made here, so this says nothing of how well a trained one does.
func TestAgentWithLlamaServer(t *testing.T) {
	t.Parallel()
	program := testenv.Setting(t, "GLOVEBOX_TEST_LLAMA_SERVER", "the path of llama.cpp's llama-server")
	s := newSite(t, store.Options{Home: t.TempDir()}, "")
	model, logFile := filepath.Join(s.home, "bigram.gguf"), filepath.Join(s.home, "llama.log")
	s.must(os.WriteFile(model, bigramModel(
		[]string{"<|assistant|>", "<tool_call>", `{"name": "run_code", "arguments": {"code": "print(6 * 7)"}}`, "</tool_call>"},
		[]string{"<|found|>", "The tool printed forty-two."},
	), 0o600))
	log, err := os.Create(logFile)
	s.must(err)
	defer log.Close()
	address := freeAddress(t)
	host, port, _ := strings.Cut(address, ":")
	llama := exec.Command(program, "--model", model, "--chat-template-file", "testdata/llama/template.jinja", "--jinja", "--offline",
		"--host", host, "--port", port, "--api-key", "local-key", "--threads", "1", "--parallel", "1")
	llama.Stderr = log
	exited := background(t, llama)
	apitest.Until(t, "llama-server", func() bool {
		if text, _ := os.ReadFile(logFile); exited() {
			t.Fatalf("llama-server has ended:\n%s", text)
		}
		return answers("http://" + address + "/health")
	})
	s.env = append(s.env, "GLOVEBOX_MODEL_URL=http://"+address+"/v1", "GLOVEBOX_MODEL=bigram", "GLOVEBOX_MODEL_KEY=local-key")

	if said := s.run("ask", "What is six times seven?"); !strings.Contains(said, "print(6 * 7)") || !strings.Contains(said, "The tool printed forty-two.") {
		t.Errorf("ask printed:\n%s", said)
	}
	workflow := filepath.Join(s.home, "agent.json")
	s.must(os.WriteFile(workflow, []byte(`{"nodes": [{"id": "Sum", "type": "agent", "data": {"userMessage": "What is six times seven?"}}]}`), 0o600))
	if trace := s.run("flow", "run", "--json", workflow); !strings.Contains(trace, `The tool printed forty-two."`) || !strings.Contains(trace, "run_code: ok") {
		t.Errorf("the agent node gave:\n%s", trace)
	}

	for _, c := range []struct{ setting, question, want string }{
		{"GLOVEBOX_MODEL_KEY=wrong", "Hello", "check GLOVEBOX_MODEL_KEY"},
		{"GLOVEBOX_MODEL=bigram", strings.Repeat("long", 3000), "context size"},
	} {
		cmd := s.command("ask", c.question)
		cmd.Env = append(slices.Clip(cmd.Env), c.setting)
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), c.want) {
			t.Errorf("want an error with %q, got %v: %s", c.want, err, out)
		}
	}
}
