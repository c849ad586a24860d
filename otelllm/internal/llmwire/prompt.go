package llmwire

import (
	"crypto/sha256"
	"regexp"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"
)

// A PartFunc takes a part of a prompt, such as "the system message". Prompts with
// different salts share nothing in a cache. It must not keep or change the text.
type PartFunc func(part, salt string, text []byte)

// A promptWalk goes once through the members that a server makes its prompt of, which
// may be many megabytes. They point into the body.
type promptWalk struct {
	system, tools, input gjson.Result
	give                 func(part, text string)
	// media counts the images, videos and files that it has passed.
	media int
}

var mediaKind = regexp.MustCompile(`image|video|audio|file|document`)

// run gives the parts in the order of most chat templates, which put the tools
// after the system message.
func (w *promptWalk) run() {
	w.content("the system message", w.system)
	if firstByte(w.input) != '{' {
		w.give("the tools", w.tools.Raw)
		w.content("the prompt", w.input)
		return
	}
	tools, number := w.tools.Raw, 0
	for _, message := range w.input.ForEach {
		number++
		var role, content, calls, images gjson.Result
		for key, value := range message.ForEach {
			switch key.Str {
			case "role":
				role = value
			case "content":
				content = value
			case "tool_calls":
				calls = value
			case "images":
				images = value
			}
		}
		part := "the system message"
		if number > 1 || role.Str != "system" && role.Str != "developer" {
			w.give("the tools", tools)
			tools, part = "", "message "+strconv.Itoa(number)
		}
		if content.Exists() {
			w.content(part, content)
		} else {
			w.block(part, message) // such as a call's result in the Responses API
		}
		if filled(calls) {
			w.give(part, calls.Raw)
		}
		if filled(images) {
			w.give(part, digest(images.Raw))
		}
	}
	w.give("the tools", tools)
}

// content gives a text as it was sent, or each of a list of blocks.
func (w *promptWalk) content(part string, content gjson.Result) {
	switch {
	case firstByte(content) == '{':
		for _, block := range content.ForEach {
			w.block(part, block)
		}
	case content.Type != gjson.Null:
		w.give(part, strings.Trim(content.Raw, `"`))
	}
}

// block leaves out what clients move from turn to turn, such as cache_control. The
// bytes of a picture say nothing of its tokens, so a digest stands for them.
func (w *promptWalk) block(part string, block gjson.Result) {
	if mediaKind.MatchString(block.Get("type").Str) {
		w.media++
		w.give(part, digest(firstFilled(block, "source", "image_url", "video_url", "audio_url", "input_audio", "file", "@this").Raw))
		return
	}
	w.give(part, strings.Trim(firstFilled(block, "text", "thinking", "content", "input", "@this").Raw, `"`))
}

func digest(s string) string {
	sum := sha256.Sum256(bytesOf(s))
	return string(sum[:])
}

// bytesOf does not copy s, which may be many megabytes.
func bytesOf(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) } //nolint:gosec // it is only read
