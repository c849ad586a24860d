//go:build vllm

package e2e_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelllm/otelllm-go/e2e/harness"
)

type completion struct {
	Prompt    any      `json:"prompt"` // text or token ids
	MaxTokens int      `json:"max_tokens"`
	N         int      `json:"n"`
	IgnoreEOS bool     `json:"ignore_eos"`
	Stop      []string `json:"stop,omitempty"`
}

// load sends a seeded mix of requests from 16 clients, and waits for them all.
// Of the requests, cancels are given up after their first few chunks.
func (r *vllmRig) load(t *testing.T, seed uint64, cancels int) {
	requests, longest := 120, 100
	realModel := os.Getenv("MODEL") != ""
	if realModel {
		requests, longest = 24, 20 // it is slow on a CPU
	}
	random := rand.New(rand.NewPCG(seed, 0))
	var clients sync.WaitGroup
	slots := make(chan struct{}, 16)
	for i := range requests {
		prompt := slices.Repeat([]int{3}, 32) // shared, for the prefix cache
		for range random.IntN(120) {
			prompt = append(prompt, 3+random.IntN(26))
		}
		request, chunks := completion{Prompt: prompt, MaxTokens: 20 + random.IntN(longest), N: 1}, 0
		// A real model answers such prompts too briefly to fill the cache.
		request.IgnoreEOS = realModel && i%4 > 0
		switch {
		case i%2 == 0 && i/2 < cancels:
			request.MaxTokens, request.IgnoreEOS, chunks = 300, true, 1+random.IntN(20)
		case i%10 == 5:
			request.N = 3
		case i%10 == 7:
			request.Stop = []string{"z"}
		}
		slots <- struct{}{}
		clients.Go(func() {
			r.complete(t, request, chunks)
			<-slots
		})
	}
	clients.Wait()
}

// complete streams a completion, and returns the tokens that its usage reports.
// Unless leaveAfter is 0, it hangs up after that many chunks.
func (r *vllmRig) complete(t *testing.T, request completion, leaveAfter int) int {
	r.sequences.Add(int64(request.N))
	body, _ := json.Marshal(struct {
		completion
		Model   string          `json:"model"`
		Stream  bool            `json:"stream"`
		Options map[string]bool `json:"stream_options"`
	}{request, "tiny-llama", true, map[string]bool{"include_usage": true}})
	client := http.Client{Timeout: 10 * time.Minute}
	response, err := client.Post(r.url+"/v1/completions", "application/json", bytes.NewReader(body))
	if err != nil {
		t.Error(err)
		return 0
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for chunks := 0; lines.Scan(); {
		var chunk struct {
			Usage *struct {
				Tokens int `json:"completion_tokens"`
			}
		}
		if json.Unmarshal(bytes.TrimPrefix(lines.Bytes(), []byte("data: ")), &chunk) != nil {
			continue
		}
		if chunk.Usage != nil {
			return chunk.Usage.Tokens
		}
		if chunks++; chunks == leaveAfter {
			return 0
		}
	}
	t.Errorf("the stream ended without usage: %s, %v", response.Status, lines.Err())
	return 0
}

// vllmSeries holds the samples of a scrape, by name{labels}.
type vllmSeries map[string]float64

// sum adds up the series of a name. The name may go on into the labels.
func (s vllmSeries) sum(name string) (total float64) {
	if !strings.Contains(name, "{") {
		name += "{"
	}
	for key, value := range s {
		if strings.HasPrefix(key, name) {
			total += value
		}
	}
	return total
}

func scrapeVLLM(t *testing.T, url string) vllmSeries {
	t.Helper()
	text, err := harness.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	return parseVLLM(t, text)
}

var (
	vllmSample = regexp.MustCompile(`(?m)^([\w:]+)\{(.*)\} (\S+)$`)
	vllmLabel  = regexp.MustCompile(`\w+="[^"]*"`)
)

// parseVLLM evens out how Python and Go order labels and spell bucket bounds.
func parseVLLM(t *testing.T, text []byte) vllmSeries {
	series := vllmSeries{}
	for _, sample := range vllmSample.FindAllStringSubmatch(string(text), -1) {
		labels := vllmLabel.FindAllString(strings.ReplaceAll(sample[2], `.0"`, `"`), -1)
		slices.Sort(labels)
		value, err := strconv.ParseFloat(sample[3], 64)
		if err != nil {
			t.Fatal(err)
		}
		series[fmt.Sprintf("%s{%s}", sample[1], strings.Join(labels, ","))] = value
	}
	return series
}
