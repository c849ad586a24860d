package llmwire

import "github.com/tidwall/gjson"

// readAudio reads the JSON forms of OpenAI's transcriptions, translations and
// speech. A usage in seconds leaves the tokens unknown.
func readAudio(r *Reply, doc gjson.Result) {
	switch doc.Get("type").Str {
	case "transcript.text.delta", "transcript.text.segment", "speech.audio.delta":
		r.output(0, firstFilled(doc, "delta", "text", "audio"))
	case "transcript.text.done", "speech.audio.done":
		r.Done = true
		readOpenAIUsage(&r.Usage, doc.Get("usage"))
	default: // a whole reply, or vLLM's stream, which is in the form of a chat
		readOpenAI(r, doc)
	}
}
