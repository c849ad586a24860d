// Package remote asks a server whose address a person gave. An address or a header may hold
// a credential, so neither is ever part of an error, or sent on to another host.
package remote

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
)

const (
	// longestReply bounds a reply that trickles.
	longestReply = 5 * time.Minute
	maxRedirects = 5
	// A server that says it is busy is asked so many times, with at most this pause.
	maxAttempts, longestPause = 6, 10 * time.Second
)

// A Server is one that is asked.
type Server struct {
	// Root is what paths are added to. It has no password and no query, so it is safe to print.
	Root *url.URL
	// Query is the one that the address had.
	Query url.Values

	header  http.Header
	secrets []string
	client  http.Client
	// patience is how long the server may send nothing.
	patience time.Duration
}

// secretPart finds what a server may repeat of a longer value, such as one cookie of several.
var secretPart = regexp.MustCompile(`[[:alnum:]]{6,}`)

// At returns the server at an address, which may lack its scheme. Each header is "Name: value".
func At(address string, patience time.Duration, headers ...string) (*Server, error) {
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	switch {
	case strings.Contains(address, "@") && (err != nil || u.User == nil || strings.Contains(u.Path+u.Fragment, "@")):
		// The rest of a password may have been taken for the host or the path, which are printed.
		return nil, errors.New("the address is not a URL; in a password, write / ? # and % as %2F %3F %23 and %25")
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("the address is not a URL such as http://HOST:PORT")
	}
	s := &Server{Root: &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}, Query: u.Query(), header: http.Header{"Accept": {"application/json"}}, patience: patience}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		if value == "" || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return nil, errors.New("--header must be one line, in quotes: 'Name: value'")
		}
		s.header.Add(name, value)
		s.secrets = append(s.secrets, strings.Fields(value)...)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		login := base64.StdEncoding.EncodeToString([]byte(u.User.Username() + ":" + password))
		s.header.Set("Authorization", cmp.Or(s.header.Get("Authorization"), "Basic "+login))
		s.secrets = append(s.secrets, u.User.Username(), password, login)
	}
	s.secrets = append(s.secrets, secretPart.FindAllString(strings.Join(s.secrets, " "), -1)...)
	// The standard client would send a header of the user's own naming on to any host.
	s.client = http.Client{Timeout: longestReply, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Scheme == s.Root.Scheme && next.URL.Host == s.Root.Host && len(via) < maxRedirects {
			return nil
		}
		return http.ErrUseLastResponse
	}}
	return s, nil
}

func (s *Server) String() string { return s.Root.String() }

// Get returns the reply at a path, of any status. It asks again while the server is busy.
func (s *Server) Get(ctx context.Context, path string, query url.Values) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.Root.JoinPath(path).String(), nil)
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery, request.Header, request.Host = query.Encode(), s.header, s.header.Get("Host")
	for attempt := 1; ; attempt++ {
		reply, err := s.do(request)
		if err != nil {
			// The outer error repeats the whole address, and the inner may quote what came back.
			return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot reach %s%s", s, s.Quote(errors.Unwrap(err).Error())))
		}
		if attempt == maxAttempts || reply.StatusCode != http.StatusTooManyRequests && reply.StatusCode != http.StatusServiceUnavailable {
			return reply, nil
		}
		reply.Body.Close()
		pause := 100 * time.Millisecond << attempt
		if seconds, err := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16); err == nil {
			pause = time.Duration(seconds) * time.Second
		}
		select {
		case <-time.After(min(pause, longestPause)):
		case <-ctx.Done(): // The next attempt reports it.
		}
	}
}

// do gives up on a server that falls silent, before its reply or in the middle of it.
func (s *Server) do(request *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(request.Context())
	watchdog := time.AfterFunc(s.patience, func() { cancel(fmt.Errorf("it has sent nothing for %v, and may be stopped", s.patience)) })
	defer watchdog.Stop()
	reply, err := s.client.Do(request.WithContext(ctx))
	if err != nil {
		cancel(nil)
		return nil, err
	}
	reply.Body = watchedBody{reply.Body, watchdog, s.patience, ctx, cancel}
	return reply, nil
}

// A watchedBody runs a timer while it waits for data.
type watchedBody struct {
	body     io.ReadCloser
	watchdog *time.Timer
	patience time.Duration
	ctx      context.Context
	cancel   context.CancelCauseFunc
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.watchdog.Reset(b.patience)
	defer b.watchdog.Stop()
	n, err := b.body.Read(p)
	return n, cmp.Or(context.Cause(b.ctx), err) // A second read would only find the connection closed.
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}

// Quote puts words that came from the server in brackets, unless they repeat a credential.
func (s *Server) Quote(words string) string {
	// A short value, such as a tenant's number, is in most texts by chance.
	repeats := func(secret string) bool { return len(secret) > 3 && strings.Contains(words, secret) }
	if words = strings.TrimSpace(words); words == "" || slices.ContainsFunc(s.secrets, repeats) {
		return ""
	}
	return fmt.Sprintf(" (%q)", bounded.Text(words))
}
