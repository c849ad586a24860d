package prefix

import "cmp"

const (
	// leastChange is the fewest tokens that must follow a change, for it to be one.
	leastChange = 128
	// maxGap is how many new pieces in a row end what follows a change.
	maxGap = 3
	// maxTwins bounds the earlier prompts that one is compared with.
	maxTwins = 8
)

// A change is a place where a prompt differs from an earlier one, and then goes on as that did.
type change struct {
	// tokens follow it that were computed before.
	at, tokens int
	part       string
}

// findChange looks beyond the pieces of a path that are known as a prefix. A piece that merely
// occurs in some other prompt, as a quoted file may, is no sign of a change. That prompt must have
// had the same start, or have led up to the piece in the same way.
func (x *Index) findChange(path []link, known, reused int, by int64) change {
	twinOf := func(i int) *node {
		twin := cmp.Or(x.young.contents[path[i].hash], x.old.contents[path[i].hash])
		if twin == nil || twin == path[i].node || twin.lastUse("", by) == nil {
			return nil
		}
		return twin
	}
	for i, tried := known, 0; i < len(path) && tried < maxTwins; i++ {
		twin := twinOf(i)
		if twin == nil {
			continue
		}
		tried++
		fork := commonPieces(twin, path[:known])
		repeats := fork > 0 && twin == path[fork-1].node
		resumes := i == known && i > 0 && twin.parent != nil && twin.parent.hash == path[i-1].hash
		if repeats || fork < known && !resumes {
			continue
		}
		found := change{at: path[fork].start, part: path[fork].part}
		for j, gap := i, 0; j < len(path) && gap < maxGap; j++ {
			gap++
			if twinOf(j) != nil {
				found.tokens, gap = found.tokens+max(path[j].end-max(path[j].start, reused), 0), 0
			} else if gap == 1 && path[j].part == "" {
				found.tokens += twinOf(j-1).tailInto(path[j].node, 0)
			}
		}
		if found.tokens < max(leastChange, path[i].start-path[known].start) {
			continue
		}
		if reused > found.at && reused < path[fork].end {
			found.at = reused // the engine's blocks are finer than the pieces
		}
		return found
	}
	return change{}
}

// commonPieces returns how many pieces of a path the prompt that leads to n begins with.
func commonPieces(n *node, path []link) int {
	for n != nil && len(path) > 0 {
		switch last := path[len(path)-1].node; {
		case n == last:
			return len(path)
		case n.size > last.size:
			n = n.parent
		default:
			path = path[:len(path)-1]
		}
	}
	return 0
}
