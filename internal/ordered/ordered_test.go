package ordered

import (
	"context"
	"slices"
	"testing"
)

func TestResultsKeepTheirOrderThoughLaterWorkEndsFirst(t *testing.T) {
	done := []chan struct{}{make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan struct{})}
	close(done[3])
	got := slices.Collect(Map(t.Context(), slices.Values([]int{0, 1, 2}), 3, func(i int) int {
		<-done[i+1]
		close(done[i])
		return 10 * i
	}))
	if !slices.Equal(got, []int{0, 10, 20}) {
		t.Errorf("got %v", got)
	}
}

func TestBlockedInputsDoNotOutwaitTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	blocked := func(func(int) bool) {
		cancel()
		<-t.Context().Done()
	}
	if got := slices.Collect(Map(ctx, blocked, 1, func(i int) int { return i })); len(got) > 0 {
		t.Errorf("got %v", got)
	}
}
