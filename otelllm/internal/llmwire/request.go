package llmwire

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/otelllm"
	"github.com/otelllm/otelllm-go/otelllm/internal/prefix"
)

// A Request is an inference request, less its text. A parameter is zero if the client did not give it.
type Request struct {
	*API
	Model        string
	MaxTokens, N int
	// Size is that of the body in bytes, after decompression, as far as it is known,
	// and an allowance for the input that it only refers to.
	Size int
	// Fingerprint is nil unless the request has one whole prompt to generate from.
	Fingerprint otelllm.Fingerprint
	Intent      Intent
	// Problem says why the body was not read whole. What came before still counts.
	Problem Problem
	// Body still has every byte.
	Body *Body

	// single is set if it is known to ask for one sequence, of one prompt.
	single bool
	// kept is the memory of the fingerprint.
	kept claim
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

// parameters is a request while it is being read. Its results point into the body.
type parameters struct {
	*Request
	prompt
	// opaque is set if the prompt has parts that are not read here, or the server is not to use its cache.
	opaque                          bool
	emptyPrompt, background, stream bool
}

// ReadRequest reads r's parameters. The caller must call [Request.Free].
func (a *API) ReadRequest(r *http.Request) *Request {
	req := parameters{Request: &Request{API: a}}
	req.Body, req.Problem = readAhead(cmp.Or[io.ReadCloser](r.Body, http.NoBody), r.ContentLength)
	data := req.Body.head
	if encoding := encodingOf(r.Header); encoding != "" {
		var plain buffer
		defer plain.reset()
		problem, _ := decompress(encoding, bytes.NewReader(data), plain.add)
		data, req.Problem = plain.bytes, cmp.Or(req.Problem, problem)
	}
	if match := tritonPath.FindStringSubmatch(r.URL.Path); match != nil {
		req.Model = match[1]
	}
	if !req.read(data, r.Header.Get("Content-Type")) {
		req.Problem = cmp.Or(req.Problem, Malformed)
	}
	// A list of texts, or of lists of tokens, is several prompts.
	onePrompt := firstByte(req.input) != '"' && firstByte(req.input) != '[' && req.Problem == ""
	req.single, req.Intent = onePrompt && req.N <= 1, req.intent(r.URL.Path)
	if a.Operation == chat || a.Operation == completion {
		req.keep(req.fingerprint(req.Model, onePrompt && !req.opaque))
	}
	req.Size = max(len(data), int(r.ContentLength)) + linkedSize*req.media
	return req.Request
}

// linkedSize is the allowance for an image, a video, a file or an earlier reply: the
// size of a text that takes about as long to prefill.
const linkedSize = 16 << 10

func (r *Request) keep(fingerprint otelllm.Fingerprint) {
	switch {
	case len(fingerprint) >= prefix.MaxPieces: // one that was cut off would be scaled to the wrong number of tokens
	case r.kept.resize(cap(fingerprint)*int(unsafe.Sizeof(otelllm.Piece{})), true):
		r.Fingerprint = fingerprint
	default:
		r.Problem = NoMemory
	}
}

// Free gives the request's memory back to the bodies that are to be inspected.
func (r *Request) Free() {
	r.Body.release()
	r.kept.release()
}

func (req *parameters) intent(path string) Intent {
	switch {
	case req.background && !req.stream:
		return Doubtful
	case req.input.Exists():
		return Inference
	case req.has(commonWord) && strings.TrimPrefix(path, "/v1") != req.path:
		return Unrelated
	case req.Problem == "" && (req.has(loadsModels) || req.emptyPrompt):
		return Doubtful
	}
	return Inference
}

// read reports whether data was whole. It is not validated: the request waits
// for this call, and the server is about to do that anyway.
func (req *parameters) read(data []byte, contentType string) bool {
	if mediaType, params, _ := mime.ParseMediaType(contentType); mediaType == "multipart/form-data" {
		return req.readForm(multipart.NewReader(bytes.NewReader(data), params["boundary"]))
	}
	data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark)))
	if !bytes.HasPrefix(data, []byte("{")) {
		return false
	}
	for key, value := range parse(data).ForEach {
		req.take(key.Str, value)
	}
	return bytes.HasSuffix(data, []byte("}"))
}

func (req *parameters) readForm(form *multipart.Reader) bool {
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
func (req *parameters) take(key string, value gjson.Result) {
	switch key {
	case "model":
		req.Model = cmp.Or(name(value), req.Model)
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
	case "cache_salt", "extra_key", "lora", "lora_path":
		if filled(value) && len(req.salt) < keptBuffer {
			req.salt += value.Raw
		}
	case "cache_prompt":
		req.opaque = req.opaque || value.Type == gjson.False
	case "context", "suffix", "input_prefix", "input_suffix", "input_extra": // tokens, or the text around a gap to fill
		req.opaque = req.opaque || filled(value)
	case "previous_response_id", "conversation", "images", "image_data", "video_data", "audio_data":
		if filled(value) {
			req.opaque = true
			req.media++
		}
	case "system", "instructions":
		req.system = value
	case "tools":
		req.tools = value
	case "text_input", "prompt", "messages", "input", "inputs", "text", "texts", "input_ids", "input_embeds", "token_ids", "query", "queries", "text_1", "data_1":
		// The Responses API has settings in objects under two of these names.
		if filled(value) && (!value.IsObject() || !req.input.Exists()) {
			req.input = value
		}
		req.emptyPrompt = req.emptyPrompt || key == "prompt" && !filled(value)
	}
}
