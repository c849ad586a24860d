package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"
)

// patience is long enough for a Python server to start on a busy machine.
const patience = 3 * time.Minute

var client = &http.Client{Timeout: 30 * time.Second}

// Eventually polls check until it returns nil. If it never does, the test fails
// with the last error.
func Eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// Get returns the body at url. Any status but 200 is an error.
func Get(url string) ([]byte, error) {
	response, err := client.Get(url)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %.500s", url, response.Status, body)
	}
	return body, err
}

// getData decodes the "data" member, in which Jaeger and Prometheus both wrap
// their answers.
func getData[T any](url string) (T, error) {
	var envelope struct{ Data T }
	body, err := Get(url)
	if err == nil {
		err = json.Unmarshal(body, &envelope)
	}
	return envelope.Data, err
}
