package agent

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"time"
)

// serverFault is the "error" of a reply, with the parts that some servers add.
type serverFault struct {
	Code    any
	Message string
	// Metadata.Raw is where OpenRouter has the provider's own words, as text or as JSON.
	Metadata struct{ Raw arguments }
	// Details is where Gemini says how long to wait.
	Details []struct{ RetryDelay string }
}

// readFault returns nil if a body reports no failure. Gemini wraps its report in an
// array. OpenRouter has sent 200 by the time that a model fails, and says so in the choice.
func readFault(body []byte) *serverFault {
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 {
		body = list[0]
	}
	var reply struct {
		Error   json.RawMessage
		Choices []struct {
			Error        json.RawMessage
			FinishReason string `json:"finish_reason"`
		}
	}
	_ = json.Unmarshal(body, &reply) // any other shape is shown as it is
	reports, failed := []json.RawMessage{reply.Error}, false
	for _, choice := range reply.Choices {
		reports, failed = append(reports, choice.Error), failed || choice.FinishReason == "error"
	}
	for _, report := range reports {
		var fault serverFault
		if json.Unmarshal(report, &fault.Message) != nil {
			_ = json.Unmarshal(report, &fault) // a part of another type leaves the rest
		}
		if fault.text() != "" || fault.Code != nil {
			return &fault
		}
	}
	if failed {
		return &serverFault{Message: "the model failed before it had finished its answer"}
	}
	return nil
}

func (f *serverFault) text() string {
	var provider struct{ Error struct{ Message string } }
	_ = json.Unmarshal([]byte(f.Metadata.Raw), &provider) // or else it is shown as it is
	return strings.Trim(f.Message+": "+cmp.Or(provider.Error.Message, string(f.Metadata.Raw)), ": ")
}

// status is what the reply would have had, if the failure had come sooner.
func (f *serverFault) status() int {
	if code, ok := f.Code.(float64); ok && code >= 400 && code < 600 {
		return int(code)
	}
	return http.StatusBadGateway
}

// retryDelay is negative if the server names none.
func (f *serverFault) retryDelay() time.Duration {
	for _, detail := range f.Details {
		if delay, err := time.ParseDuration(detail.RetryDelay); err == nil {
			return delay
		}
	}
	return -1
}
