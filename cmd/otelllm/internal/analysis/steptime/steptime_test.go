package steptime

import (
	"errors"
	"math"
	"math/rand/v2"
	"testing"
)

type truth func(Work) float64

func gpu(w Work) float64 {
	return 0.003 + max(0.009, 36e-6*float64(w.Tokens())) + 20e-6*float64(w.Decode) + 55e-9*float64(w.Context) + 2e-9*float64(w.Attention)
}

func cpu(w Work) float64 {
	return 0.02 + 4e-3*float64(w.Decode) + 2e-3*float64(w.Prefill) + 1e-6*float64(w.Context)
}

// record returns steps of up to 40 decoding members, one in six with prefill.
func record(device truth, noise float64, seed uint64) []Sample {
	random := rand.New(rand.NewPCG(seed, 0))
	samples := make([]Sample, 1500)
	now := 0.0
	for i := range samples {
		w := Work{Decode: 1 + random.IntN(40)}
		w.Context = w.Decode * (200 + random.IntN(1500))
		if i%6 == 0 {
			w.Prefill = int(math.Exp2(4 + 7*random.Float64()))
			w.Attention = w.Prefill * (w.Prefill/2 + random.IntN(2000))
		}
		samples[i] = Sample{Work: w, Start: now, Seconds: device(w) * math.Exp(noise*random.NormFloat64())}
		now += samples[i].Seconds
	}
	return samples
}

func learn(t *testing.T, samples []Sample) *Model {
	t.Helper()
	m, err := Learn(samples)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// span returns the least and the most that devices take for a step, each on average.
func span(m *Model, w Work) (least, most float64) {
	least = math.Inf(1)
	for n := range 30 {
		device, mean := m.Device(n), 0.0
		for range 400 {
			mean += device.Run(w) / 400
		}
		least, most = min(least, mean), max(most, mean)
	}
	return least, most
}

func TestLearnsDevices(t *testing.T) {
	for name, c := range map[string]struct {
		device       truth
		noise, error float64
	}{"exact GPU": {gpu, 0, 0.02}, "noisy GPU": {gpu, 0.09, 0.12}, "exact CPU": {cpu, 0, 1e-6}, "noisy CPU": {cpu, 0.09, 0.12}} {
		m := learn(t, record(c.device, c.noise, 1))
		if len(m.Stalls) > 0 {
			t.Errorf("%s: found the stalls %v, and there were none", name, m.Stalls)
		}
		for _, w := range []Work{
			{Decode: 1, Context: 500}, {Decode: 30, Context: 30_000},
			{Decode: 10, Context: 9000, Prefill: 150, Attention: 20_000}, {Prefill: 1800, Attention: 1_600_000},
		} {
			if least, most := span(m, w); least < c.device(w)*(1-c.error) || most > c.device(w)*(1+c.error) {
				t.Errorf("%s: %+v takes from %v to %v, want %v", name, w, least, most, c.device(w))
			}
		}
	}
}

func TestStallsStayOutOfTheFit(t *testing.T) {
	samples := record(gpu, 0.03, 2)
	samples[100].Seconds += 2
	// The pause comes before the largest step, as it does when requests pile up.
	large := Work{Prefill: 4000, Attention: 1_000_000}
	samples[700] = Sample{Work: large, Start: samples[700].Start, Seconds: gpu(large), Pause: 1}
	m := learn(t, samples)
	if len(m.Stalls) != 2 || math.Abs(m.Stalls[0].Seconds-2) > 0.01 || m.Stalls[1].Seconds != 1 {
		t.Errorf("got the stalls %v, want one of 2 s and one of 1 s", m.Stalls)
	}
	if least, most := span(m, large); least < 0.95*gpu(large) || most > 1.05*gpu(large) {
		t.Errorf("the large step takes from %v to %v, want %v", least, most, gpu(large))
	}
}

func TestOrdinaryPausesArePartOfTheStep(t *testing.T) {
	samples := record(gpu, 0, 3)
	for i := range samples {
		samples[i].Pause = 0.005
	}
	w := Work{Decode: 5, Context: 4000}
	if least, _ := span(learn(t, samples), w); math.Abs(least/(gpu(w)+0.005)-1) > 0.01 {
		t.Errorf("a step takes %v, want %v", least, gpu(w)+0.005)
	}
}

func TestDoubtsStepsLargerThanAnySeen(t *testing.T) {
	m := learn(t, record(gpu, 0, 4))
	if least, most := span(m, Work{Prefill: 6000}); most < 1.15*least {
		t.Errorf("thrice the largest step takes from %v to %v, which is too sure", least, most)
	}
	for _, c := range []struct {
		Work
		far float64
	}{{Work{Prefill: 6000}, 0}, {Work{Prefill: 10_000}, 1}, {Work{Decode: 200}, 0}, {Work{Decode: 400}, 1}} {
		device := m.Device(0)
		if device.Run(c.Work); device.FarShare() != c.far {
			t.Errorf("%+v: the far share is %v, want %v", c.Work, device.FarShare(), c.far)
		}
	}
}

func TestStepsThatAreAllAlike(t *testing.T) {
	samples := make([]Sample, MinSamples)
	for i := range samples {
		samples[i] = Sample{Work: Work{Decode: 1, Context: 7}, Start: float64(i), Seconds: 0.01}
	}
	if got := learn(t, samples).Device(0).Run(samples[0].Work); math.Abs(got-0.01) > 1e-9 {
		t.Errorf("a step takes %v, want 0.01", got)
	}
	if _, err := Learn(samples[1:]); !errors.Is(err, ErrTooFew) {
		t.Errorf("got %v, want %v", err, ErrTooFew)
	}
}
