package config

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/glovebox/glovebox/internal/network/egress"
)

func TestTheManualsCodingProfileLoads(t *testing.T) {
	page, err := os.ReadFile("../../docs/coding-agent.md")
	if err != nil {
		t.Fatal(err)
	}
	_, text, _ := strings.Cut(string(page), "```toml\n")
	text, _, _ = strings.Cut(text, "```")
	c, err := loadText(t, text)
	if err != nil {
		t.Fatal(err)
	}
	profile, err := c.Profile("coding")
	allow := profile.Policy.Allow
	if err != nil || profile.Policy.Limits.Timeout != 30*time.Minute || !slices.Contains(allow, "codeload.github.com:443") || strings.Contains(strings.Join(allow, ""), "@") {
		t.Errorf("got %+v, %v", profile, err)
	}
	if room := int64(c.Server.MemoryBudget) / 4 * 3; room < profile.Policy.Limits.Memory {
		t.Errorf("kept sandboxes may take %d bytes, which is too little for one of this profile", room)
	}
	if narrowed, err := egress.Narrow(allow, egress.Expand([]string{"@npm", "@npm"})); err != nil || len(narrowed) != 2 {
		t.Errorf("asking for one of its presets gave %q, %v", narrowed, err)
	}
	if narrowed, err := egress.Narrow(allow, egress.Expand([]string{"@go"})); err == nil {
		t.Errorf("asking for another preset gave %q", narrowed)
	}
}

func TestAnUnknownPresetListsTheKnownOnes(t *testing.T) {
	c, err := loadText(t, "[profiles.coding]\nallow = [\"@pipy\"]\n")
	if err == nil {
		_, err = c.Profile("coding")
	}
	if err == nil || !strings.Contains(err.Error(), "@pipy") || !strings.Contains(err.Error(), "@npm, @pypi") {
		t.Errorf("got %v", err)
	}
}
