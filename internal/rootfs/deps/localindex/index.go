// Package localindex is a package index on loopback, with its files on a second
// host as PyPI has them. The probe, the tests and the benchmarks install from it.
package localindex

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// File is a wheel or a source distribution.
type File struct {
	Project, Name string
	Content       []byte
	// Listed, when set, is the hash that the index claims in place of the true one.
	Listed string
}

// SHA256 returns the hash of the content, in hex.
func (f File) SHA256() string {
	sum := sha256.Sum256(f.Content)
	return hex.EncodeToString(sum[:])
}

// Index serves PEP 503 pages.
type Index struct {
	// URL is what an installer is given, and FilesURL is the second host.
	URL, FilesURL string
	servers       []*http.Server

	mu       sync.Mutex
	files    []File
	requests []*http.Request
	password string
}

// Start serves files until Close.
func Start(files ...File) (x *Index, err error) {
	x = &Index{files: files}
	if x.FilesURL, err = x.listen(x.serveFile); err == nil {
		x.URL, err = x.listen(x.servePage)
	}
	if err != nil {
		x.Close()
		return nil, err
	}
	x.URL += "/simple"
	return x, nil
}

func (x *Index) listen(serve http.HandlerFunc) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: serve, ReadHeaderTimeout: time.Minute}
	x.servers = append(x.servers, server)
	go server.Serve(listener) //nolint:errcheck // It returns on Close.
	return "http://" + listener.Addr().String(), nil
}

// Close stops both hosts.
func (x *Index) Close() {
	for _, server := range x.servers {
		server.Close()
	}
}

// Add publishes more files.
func (x *Index) Add(files ...File) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.files = append(x.files, files...)
}

// Protect makes the pages ask for a password, and returns the URL that holds it.
func (x *Index) Protect(password string) string {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.password = password
	return strings.Replace(x.URL, "://", "://reader:"+password+"@", 1)
}

// Requests returns what both hosts have been asked.
func (x *Index) Requests() []*http.Request {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Clone(x.requests)
}

func (x *Index) note(req *http.Request) (files []File, password string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.requests = append(x.requests, req.Clone(req.Context()))
	return x.files, x.password
}

func (x *Index) servePage(w http.ResponseWriter, req *http.Request) {
	files, password := x.note(req)
	if _, given, _ := req.BasicAuth(); password != "" && given != password {
		http.Error(w, "this index needs a password", http.StatusUnauthorized)
		return
	}
	var links strings.Builder
	for _, file := range files {
		if req.URL.Path == "/simple/"+file.Project+"/" {
			fmt.Fprintf(&links, "<a href=\"%s/files/%s#sha256=%s\">%[2]s</a>\n", x.FilesURL, file.Name, cmp.Or(file.Listed, file.SHA256()))
		}
	}
	if links.Len() == 0 {
		http.NotFound(w, req)
		return
	}
	w.Header().Set("Content-Type", "text/html")
	fmt.Fprintf(w, "<!DOCTYPE html>\n<html><body>\n%s</body></html>\n", &links)
}

func (x *Index) serveFile(w http.ResponseWriter, req *http.Request) {
	files, _ := x.note(req)
	if i := slices.IndexFunc(files, func(f File) bool { return req.URL.Path == "/files/"+f.Name }); i >= 0 {
		http.ServeContent(w, req, "", time.Time{}, bytes.NewReader(files[i].Content))
		return
	}
	http.NotFound(w, req)
}
