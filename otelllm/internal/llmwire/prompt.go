package llmwire

import (
	"crypto/sha256"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// A PartFunc takes a part of a prompt, such as "the system message". Prompts with
// different salts share nothing in a cache. It must not keep or change the text.
type PartFunc func(part, salt string, text []byte)

// promptParts are the members of a request that a server makes its prompt of. They
// point into the body.
type promptParts struct {
	system, tools, input gjson.Result
	salt                 string
	// opaque is set if the server holds some of the prompt, or is not to use its cache.
	opaque bool
}

func (p *promptParts) take(key string, value gjson.Result) {
	switch key {
	case "system", "instructions":
		p.system = value
	case "tools":
		p.tools = value
	case "messages", "input", "prompt", "text", "inputs", "text_input":
		if filled(value) && !value.IsObject() {
			p.input = value
		}
	case "cache_salt", "extra_key", "lora", "lora_path":
		if filled(value) && len(p.salt) < keptBuffer {
			p.salt += value.Raw
		}
	case "previous_response_id", "conversation", "context", "images", "image_data", "video_data", "audio_data":
		p.opaque = p.opaque || filled(value)
	case "cache_prompt":
		p.opaque = p.opaque || value.Type == gjson.False
	}
}

// each gives the parts in the order of most chat templates, which put the tools
// after the system message.
func (p *promptParts) each(model string, take PartFunc) {
	salt := model + "\x00" + p.salt
	if len(salt) > maxName {
		salt = string(digest(salt))
	}
	give := func(part, text string) { take(part, salt, bytesOf(text)) }
	giveContent(p.system, "the system message", give)
	if !hasObjects(p.input) {
		give("the tools", p.tools.Raw)
		giveContent(p.input, "the prompt", give)
		return
	}
	tools, number := p.tools.Raw, 0
	for _, message := range p.input.ForEach {
		number++
		part := "the system message"
		if role := message.Get("role").Str; number > 1 || role != "system" && role != "developer" {
			give("the tools", tools)
			tools, part = "", "message "+strconv.Itoa(number)
		}
		content := message.Get("content")
		if !content.Exists() {
			content = message // such as a call's result in the Responses API
		}
		giveContent(content, part, give)
		if calls := message.Get("tool_calls"); filled(calls) {
			give(part, calls.Raw)
		}
		if images := message.Get("images"); filled(images) {
			give(part, string(digest(images.Raw)))
		}
	}
	give("the tools", tools)
}

// giveContent leaves out what clients move from turn to turn, such as cache_control.
// The bytes of a picture say nothing of its tokens, so a digest stands for them.
func giveContent(content gjson.Result, part string, give func(part, text string)) {
	if !hasObjects(content) {
		give(part, textOf(content))
		return
	}
	for _, block := range content.ForEach {
		if mediaKind.MatchString(block.Get("type").Str) {
			give(part, string(digest(firstFilled(block, "source", "image_url", "video_url", "audio_url", "input_audio", "file", "@this").Raw)))
		} else {
			give(part, textOf(firstFilled(block, "text", "thinking", "content", "input", "@this")))
		}
	}
}

func hasObjects(v gjson.Result) bool { return v.IsArray() && v.Get("0").IsObject() }

// textOf returns a value as it was sent, without a string's quotes.
func textOf(v gjson.Result) string {
	if v.Type == gjson.Null {
		return ""
	}
	return strings.TrimSuffix(strings.TrimPrefix(v.Raw, `"`), `"`)
}

func digest(s string) []byte {
	sum := sha256.Sum256(bytesOf(s))
	return sum[:]
}

// bytesOf does not copy s, which may be many megabytes.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) } //nolint:gosec // it is only read
