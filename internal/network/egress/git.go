package egress

import (
	"fmt"
	"io"
	"net/http"
	"strings"
)

// The types of a push over HTTP, and of its answer: see gitprotocol-http(5).
const pushType, pushResultType = "application/x-git-receive-pack-request", "application/x-git-receive-pack-result"

// gitProbe answers the empty push with which git tries its credentials before a large one. It would change
// nothing, so it is not worth a question, and git has had them accepted at the start of the push.
func gitProbe(req *http.Request, body []byte) *http.Response {
	if string(body) != "0000" || !isPushByGit(req) {
		return nil
	}
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {pushResultType}}, Body: http.NoBody, Request: req}
}

// isPushByGit leaves out other clients, which might take the status of refusePush for a success.
func isPushByGit(req *http.Request) bool {
	return req.Method == http.MethodPost && strings.HasSuffix(req.URL.Path, "/git-receive-pack") &&
		req.Header.Get("Content-Type") == pushType && strings.HasPrefix(req.UserAgent(), "git/")
}

// refusePush fails a push as a git server does, with status 200 and a report. Of a 403, git would
// show only the number, and then say "Everything up-to-date".
func refusePush(conn io.Writer, err error) {
	packet := func(text string) string { return fmt.Sprintf("%04x%s", len(text)+4, text) }
	// Band 2 is for messages and band 1 for the report, and 0000 ends a list: see gitprotocol-pack(5).
	report := packet(fmt.Sprintf("\x02glovebox: %.5000s\n", err)) + packet("\x01"+packet("unpack the push was not sent\n")+"0000") + "0000"
	fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Type: %s\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", pushResultType, len(report), report)
}
