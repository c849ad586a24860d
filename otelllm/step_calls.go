package otelllm

// A call gives some tokens of a request.
type call struct {
	request *Request
	tokens  int
}

// calls logs a step's calls of one kind. The next step mostly makes them for the same
// requests in the same order, so the list is kept for it. Such a call then needs no checks
// of its request, and no write barrier.
type calls struct {
	list []call
	// made is how many of the list are this step's.
	made int
}

// repeat logs a call if it is for the request that the last step had in this place.
func (l *calls) repeat(r *Request, tokens int) bool {
	if tokens <= 0 || l.made >= len(l.list) || l.list[l.made].request != r {
		return false
	}
	l.list[l.made].tokens = tokens
	l.made++
	return true
}

func (l *calls) add(r *Request, tokens int) {
	if l.made == len(l.list) {
		l.list = append(l.list, call{})
	}
	l.list[l.made] = call{r, tokens}
	l.made++
}

// close leaves only this step's calls in the list, and returns it.
func (l *calls) close() []call {
	clear(l.list[l.made:])
	l.list, l.made = l.list[:l.made], 0
	return l.list
}
