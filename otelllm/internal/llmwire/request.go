package llmwire

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"
)

// A Request holds the parameters of an inference request. Each is zero if the
// client did not give it.
type Request struct {
	Model     string
	MaxTokens int
	N         int
	// Single is set if it is known to ask for one sequence, of one prompt.
	Single bool
	// Size is that of the body in bytes, after decompression, as far as it is known,
	// and an allowance for the input that it only refers to.
	Size int
	// Intent says whether the call is for inference.
	Intent Intent
	// Problem says why the body was not read whole. What came before still counts.
	Problem Problem

	hasInput, emptyPrompt, background, stream, batch bool
	prompt                                           promptParts
}

// An Intent is what a request shows of its purpose.
type Intent int

// The intents.
const (
	Inference Intent = iota
	// Doubtful is a call that seems to ask for no inference. Its reply will tell.
	Doubtful
	// Unrelated is a call to another service, whose path only ends alike.
	Unrelated
)

// ReadRequest reads r's parameters. It returns a body that still has every byte,
// which the caller must free. If the request has one whole prompt to generate from,
// take gets its parts.
func (a *API) ReadRequest(r *http.Request, take PartFunc) (Request, *Body) {
	body, problem := readAhead(r.Body, r.ContentLength)
	data := body.head.bytes
	if encoding := encodingOf(r.Header); encoding != "" {
		var plain buffer
		defer plain.reset()
		err := decompress(encoding, bytes.NewReader(data), func(p []byte) bool {
			full := plain.add(p)
			problem = cmp.Or(problem, full)
			return full == ""
		})
		if data = plain.bytes; err != nil {
			problem = cmp.Or(problem, problemOf(err))
		}
	}

	req := Request{Size: max(len(data), int(r.ContentLength)), Problem: problem}
	if !req.read(data, r.Header.Get("Content-Type")) {
		req.Problem = cmp.Or(problem, Malformed)
	}
	if req.Model == "" {
		if match := tritonPath.FindStringSubmatch(r.URL.Path); match != nil {
			req.Model = match[1]
		}
	}
	req.Single = req.N <= 1 && !req.batch && req.Problem == ""
	req.Intent = a.intent(r.URL.Path, &req)
	if generates := a.Operation == chat || a.Operation == completion; generates && req.Problem == "" && !req.batch && !req.prompt.opaque {
		req.prompt.each(req.Model, take)
	}
	req.prompt = promptParts{}
	return req, body
}

func (a *API) intent(path string, req *Request) Intent {
	switch {
	case req.background && !req.stream:
		return Doubtful
	case req.hasInput:
		return Inference
	case a.has(commonWord) && strings.TrimPrefix(path, "/v1") != a.path:
		return Unrelated
	case req.Problem == "" && (a.has(loadsModels) || req.emptyPrompt):
		return Doubtful
	}
	return Inference
}

// read reports whether data was whole. It is not validated: the request waits
// for this call, and the server is about to do that anyway.
func (req *Request) read(data []byte, contentType string) bool {
	if mediaType, params, _ := mime.ParseMediaType(contentType); mediaType == "multipart/form-data" {
		return req.readForm(multipart.NewReader(bytes.NewReader(data), params["boundary"]))
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	if !bytes.HasPrefix(data, []byte("{")) {
		return false
	}
	for key, value := range parse(data).ForEach {
		req.take(key.Str, value)
		req.prompt.take(key.Str, value)
	}
	return bytes.HasSuffix(data, []byte("}"))
}

func (req *Request) readForm(form *multipart.Reader) bool {
	var start [maxName + 1]byte
	for {
		part, err := form.NextRawPart()
		if err != nil {
			// Only the form's proper end gives a bare io.EOF.
			return errors.Is(err, io.EOF) && errors.Unwrap(err) == nil
		}
		n, _ := io.ReadFull(part, start[:]) // NextRawPart meets any error again
		value := gjson.Result{Type: gjson.String, Str: string(start[:n])}
		value.Num = value.Float()
		req.take(part.FormName(), value)
	}
}

// take reads one parameter, by its name in any of the APIs.
func (req *Request) take(key string, value gjson.Result) {
	switch key {
	case "model":
		req.Model = name(value)
	case "max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict":
		req.MaxTokens = max(req.MaxTokens, count(value))
	case "n", "n_cmpl":
		req.N = min(count(value), maxChoices)
	case "options", "parameters", "sampling_params":
		req.MaxTokens = max(req.MaxTokens, count(firstNumber(value, "num_predict", "max_new_tokens", "max_tokens")))
		if key == "sampling_params" {
			req.N = min(count(value.Get("n")), maxChoices)
		}
	case "background":
		req.background = value.Bool()
	case "stream":
		req.stream = value.Bool()
	case "previous_response_id", "image_data", "video_data", "audio_data":
		if filled(value) {
			req.Size += linkedSize
		}
	case "text_input", "prompt", "messages", "input", "inputs", "text", "texts", "input_ids", "input_embeds", "token_ids", "query", "queries", "text_1", "data_1":
		req.hasInput = req.hasInput || filled(value)
		req.emptyPrompt = req.emptyPrompt || key == "prompt" && !filled(value)
		if value.IsArray() {
			req.takeList(value)
		}
	}
}

// takeList reads an input that is a list: of prompts, of messages or of token ids.
func (req *Request) takeList(list gjson.Result) {
	first := list.Get("0")
	req.batch = req.batch || first.Type == gjson.String || first.IsArray()
	if len(list.Raw) < linkedSize {
		req.Size += linkedSize * mediaParts(list, 2)
	}
}

// linkedSize is the allowance for an image, a video, a file or an earlier reply: the
// size of a text that takes about as long to prefill.
const linkedSize = 16 << 10

var mediaKind = regexp.MustCompile(`image|video|audio|file|document`)

// mediaParts counts the media among a list of messages, and in their content down to
// that depth.
func mediaParts(list gjson.Result, depth int) (n int) {
	for _, part := range list.ForEach {
		if !part.IsObject() {
			break
		}
		if kind := part.Get("type").Str; kind != "" && mediaKind.MatchString(kind) {
			n++
		} else if content := part.Get("content"); content.IsArray() && depth > 0 {
			n += mediaParts(content, depth-1)
		}
	}
	return n
}
