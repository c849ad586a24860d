package stores

import (
	"bytes"
	"cmp"
	"context"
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

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/internal/text/bounded"
)

const (
	timeout      = time.Minute
	maxReply     = 512 << 20
	maxRedirects = 5
	// A store that says it is busy is asked so many times, with at most this pause.
	maxAttempts, longestPause = 6, 10 * time.Second
)

// errNotFound is a status of 404, which a wrong path and an unknown trace both get.
var errNotFound = errors.New("404 Not Found")

// A client asks one store, and keeps its credentials from other hosts and from errors.
type client struct {
	// root has no password and no query, so it is safe to print.
	root    *url.URL
	header  http.Header
	secrets []string
	http    http.Client
}

// secretPart finds what a store may repeat of a longer value, such as one cookie of several.
var secretPart = regexp.MustCompile(`[[:alnum:]]{6,}`)

func newClient(root *url.URL, header http.Header, secrets ...string) *client {
	for _, values := range header {
		secrets = append(secrets, strings.Fields(strings.Join(values, " "))...)
	}
	secrets = append(secrets, secretPart.FindAllString(strings.Join(secrets, " "), -1)...)
	// A short value, such as a tenant's number, is in most addresses by chance.
	c := &client{root: root, header: header, secrets: slices.DeleteFunc(secrets, func(s string) bool { return len(s) <= 3 })}
	// The standard client would send a header of the user's own naming on to any host.
	c.http = http.Client{Timeout: timeout, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if next.URL.Scheme == root.Scheme && next.URL.Host == root.Host && len(via) < maxRedirects {
			return nil
		}
		return http.ErrUseLastResponse
	}}
	return c
}

// get returns the JSON at a path of the store.
func (c *client) get(ctx context.Context, path string, query url.Values) (gjson.Result, error) {
	address := c.root.JoinPath(path)
	address.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return gjson.Result{}, err
	}
	request.Header, request.Host = c.header.Clone(), c.header.Get("Host")
	request.Header.Set("Accept", "application/json")
	reply, err := c.patiently(request)
	if err != nil {
		// The outer error repeats the whole address, and the inner may quote what came back.
		return gjson.Result{}, cmp.Or(context.Cause(ctx), fmt.Errorf("cannot reach %s%s", c.root, c.detail(errors.Unwrap(err).Error())))
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, reply.Body, maxReply))
	if _, tooLong := errors.AsType[*http.MaxBytesError](err); tooLong {
		return gjson.Result{}, fmt.Errorf("%s sent more than %d MiB; narrow --since and --until", c.root, maxReply>>20)
	} else if err != nil {
		return gjson.Result{}, cmp.Or(context.Cause(ctx), fmt.Errorf("%s broke off its reply%s", c.root, c.detail(err.Error())))
	}
	if err := c.refusal(reply, body); err != nil {
		return gjson.Result{}, fmt.Errorf("%s answered %s with %w", c.root, path, err)
	}
	return gjson.ParseBytes(body), nil
}

// patiently sends a request again while the store says that it is busy.
func (c *client) patiently(request *http.Request) (*http.Response, error) {
	for attempt := 1; ; attempt++ {
		reply, err := c.http.Do(request)
		busy := err == nil && (reply.StatusCode == http.StatusTooManyRequests || reply.StatusCode == http.StatusServiceUnavailable)
		if !busy || attempt == maxAttempts {
			return reply, err
		}
		reply.Body.Close()
		pause := 100 * time.Millisecond << attempt
		if seconds, err := strconv.ParseUint(reply.Header.Get("Retry-After"), 10, 16); err == nil {
			pause = time.Duration(seconds) * time.Second
		}
		select {
		case <-time.After(min(pause, longestPause)):
		case <-request.Context().Done(): // The next attempt reports it.
		}
	}
}

// refusal says what a reply is, if it is not JSON that was asked for.
func (c *client) refusal(reply *http.Response, body []byte) error {
	const login = "if it wants a login, give --header 'Name: value'"
	status := strings.TrimSpace(fmt.Sprint(reply.StatusCode, " ", http.StatusText(reply.StatusCode)))
	isPage := bytes.HasPrefix(bytes.TrimSpace(body), []byte("<"))
	switch next, err := reply.Location(); {
	case err == nil && reply.StatusCode/100 == 3:
		return fmt.Errorf("a redirect that is not followed%s; name the store's own address or, %s", c.detail(next.Scheme+"://"+next.Host), login)
	case reply.StatusCode == http.StatusUnauthorized || reply.StatusCode == http.StatusForbidden:
		return fmt.Errorf("%s; it wants a login, or another one, which --header 'Name: value' gives", status)
	case reply.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w; check the address", errNotFound)
	case reply.StatusCode/100 != 2 && isPage:
		return errors.New(status)
	case reply.StatusCode/100 != 2:
		return errors.New(status + c.detail(cmp.Or(gjson.GetBytes(body, "errors.0.msg").Str, string(body))))
	case isPage:
		return errors.New("a web page; check the address or, " + login)
	case !gjson.ValidBytes(body):
		return errors.New("something other than JSON; check the address")
	default:
		return nil
	}
}

// detail quotes words that came from a store, unless they repeat a credential.
func (c *client) detail(words string) string {
	repeats := func(secret string) bool { return strings.Contains(words, secret) }
	if words = strings.TrimSpace(words); words == "" || slices.ContainsFunc(c.secrets, repeats) {
		return ""
	}
	return fmt.Sprintf(" (%q)", bounded.Text(words))
}

func (c *client) isNot(kind Kind) error {
	return fmt.Errorf("%s does not answer as %s does; check the address", c.root, kind)
}
