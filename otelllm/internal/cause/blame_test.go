package cause

import "testing"

func TestChunksOfOnePromptAddUpPastAnEarlierPrompt(t *testing.T) {
	var b charges
	b.add(charge{Suspect{ID: "early"}, 50})
	for range 3 {
		b.add(charge{Suspect{ID: "chunked"}, 20})
	}
	if want := (charge{Suspect{ID: "chunked"}, 60}); b.worst != want {
		t.Errorf("the worst is %v, want %v", b.worst, want)
	}
}

func TestLargestSpellSinceAMoment(t *testing.T) {
	var s spells
	s.add(spell{charge{Suspect{ID: "long"}, 100}, period{0, 100}})
	s.add(spell{charge{Suspect{ID: "short"}, 30}, period{100, 130}})
	for name, c := range map[string]struct{ got, want charge }{
		"from the start":         {s.largest(0, ""), charge{Suspect{ID: "long"}, 100}},
		"from halfway":           {s.largest(50, ""), charge{Suspect{ID: "long"}, 50}},
		"from its last moments":  {s.largest(90, ""), charge{Suspect{ID: "short"}, 30}},
		"for the long one":       {s.largest(0, "long"), charge{Suspect{ID: "short"}, 30}},
		"once all had been done": {s.largest(130, ""), charge{}},
	} {
		if c.got != c.want {
			t.Errorf("%s it is %v, want %v", name, c.got, c.want)
		}
	}
}
