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
}

// parameters is a request while it is being read.
type parameters struct {
	Request
	prompt promptWalk
	salt   string
	// opaque is set if the server holds some of the prompt, or is not to use its cache.
	opaque                          bool
	emptyPrompt, background, stream bool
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

	req := parameters{Request: Request{Size: max(len(data), int(r.ContentLength)), Problem: problem}}
	if !req.read(data, r.Header.Get("Content-Type")) {
		req.Problem = cmp.Or(problem, Malformed)
	}
	if req.Model == "" {
		if match := tritonPath.FindStringSubmatch(r.URL.Path); match != nil {
			req.Model = match[1]
		}
	}
	// A list of texts, or of lists of tokens, is several prompts.
	batch := firstByte(req.prompt.input) == '"' || firstByte(req.prompt.input) == '['
	req.Single = req.N <= 1 && !batch && req.Problem == ""
	req.Intent = a.intent(r.URL.Path, &req)
	if a.Operation == chat || a.Operation == completion {
		salt := digest(req.Model + "\x00" + req.salt)
		req.prompt.give = func(part, text string) {
			if req.Problem == "" && !batch && !req.opaque {
				take(part, salt, bytesOf(text))
			}
		}
		req.prompt.run()
	}
	req.Size += linkedSize * req.prompt.media
	return req.Request, body
}

// linkedSize is the allowance for an image, a video, a file or an earlier reply: the
// size of a text that takes about as long to prefill.
const linkedSize = 16 << 10

func (a *API) intent(path string, req *parameters) Intent {
	switch {
	case req.background && !req.stream:
		return Doubtful
	case req.prompt.input.Exists():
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
	case "cache_salt", "extra_key", "lora", "lora_path":
		if filled(value) && len(req.salt) < keptBuffer {
			req.salt += value.Raw
		}
	case "cache_prompt":
		req.opaque = req.opaque || value.Type == gjson.False
	case "context":
		req.opaque = req.opaque || filled(value)
	case "previous_response_id", "conversation", "images", "image_data", "video_data", "audio_data":
		if filled(value) {
			req.opaque = true
			req.prompt.media++
		}
	case "system", "instructions":
		req.prompt.system = value
	case "tools":
		req.prompt.tools = value
	case "text_input", "prompt", "messages", "input", "inputs", "text", "texts", "input_ids", "input_embeds", "token_ids", "query", "queries", "text_1", "data_1":
		// The Responses API has settings in objects under two of these names.
		if filled(value) && (!value.IsObject() || !req.prompt.input.Exists()) {
			req.prompt.input = value
		}
		req.emptyPrompt = req.emptyPrompt || key == "prompt" && !filled(value)
	}
}
