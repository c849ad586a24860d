package heavy

import (
	"math/rand/v2"
	"testing"
)

func TestLateHeavyNamesGetInAmongCountlessLightOnes(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), New[int](16)
	for i := range 100_000 {
		name := 100 + i
		if i > 50_000 && random.IntN(4) == 0 {
			name = random.IntN(5)
		}
		s.Add(name, 1)
		if s.Len() > 16 || len(s.challengers) > 16*challengersPerMember {
			t.Fatalf("it holds %d members and %d challengers", s.Len(), len(s.challengers))
		}
	}
	for name := range 5 {
		if !s.Has(name) {
			t.Errorf("%d has a twentieth of the weight, and is no member", name)
		}
	}
}

func TestEqualsDoNotTakeTurns(t *testing.T) {
	random, s := rand.New(rand.NewPCG(1, 2)), New[int](16)
	for i := range 100_000 {
		if _, evicted := s.Add(random.IntN(20), 1); evicted && i > 5000 {
			t.Fatalf("a member lost its place after %d uses", i)
		}
	}
}
