package llmwire

import (
	"crypto/sha256"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/otelllm/otelllm-go/otelllm"
)

// A prompt has the members that a server makes its prompt of, which may be many megabytes.
type prompt struct {
	system, tools, input gjson.Result
	// salt keeps prompts apart in a cache.
	salt string
	// media counts the images, videos and files.
	media int
	give  func(part, text string)
}

// fingerprint goes through the prompt in the order of most chat templates, which put
// the tools after the system message. If no fingerprint is wanted, it only counts the media.
func (p *prompt) fingerprint(model string, wanted bool) (f otelllm.Fingerprint) {
	salt := digest(model + "\x00" + p.salt)
	p.give = func(part, text string) {
		if wanted && text != "" {
			f = f.AppendText(part, salt, bytesOf(text))
		}
	}
	p.content("the system message", p.system)
	if firstByte(p.input) != '{' {
		p.give("the tools", p.tools.Raw)
		p.content("the prompt", p.input)
		return f
	}
	tools := p.tools.Raw
	for position, message := range p.input.ForEach {
		role, content := message.Get("role").Str, message.Get("content")
		part := "the system message"
		if position.Num > 0 || role != "system" && role != "developer" {
			p.give("the tools", tools)
			tools, part = "", "message "+strconv.Itoa(int(position.Num)+1)
		}
		if content.Exists() {
			p.content(part, content)
		} else {
			p.block(part, message) // such as a call's result in the Responses API
		}
		if calls := message.Get("tool_calls"); filled(calls) {
			p.give(part, calls.Raw)
		}
		if images := message.Get("images"); filled(images) {
			p.give(part, digest(images.Raw))
		}
	}
	p.give("the tools", tools)
	return f
}

var mediaKind = regexp.MustCompile(`image|video|audio|file|document`)

// content gives a text as it was sent, or each of a list of blocks.
func (p *prompt) content(part string, content gjson.Result) {
	switch {
	case firstByte(content) == '{':
		for _, block := range content.ForEach {
			p.block(part, block)
		}
	case content.Type != gjson.Null:
		p.give(part, strings.Trim(content.Raw, `"`))
	}
}

// block leaves out what clients move from turn to turn, such as cache_control. The
// bytes of a picture say nothing of its tokens, so a digest stands for them.
func (p *prompt) block(part string, block gjson.Result) {
	if mediaKind.MatchString(block.Get("type").Str) {
		p.media++
		p.give(part, digest(firstFilled(block, "source", "image_url", "video_url", "audio_url", "input_audio", "file", "@this").Raw))
		return
	}
	p.give(part, strings.Trim(firstFilled(block, "text", "thinking", "content", "input", "@this").Raw, `"`))
}

func digest(s string) string {
	sum := sha256.Sum256(bytesOf(s))
	return string(sum[:])
}

// bytesOf does not copy s, which may be many megabytes.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) } //nolint:gosec // it is only read
