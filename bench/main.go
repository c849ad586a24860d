// Command bench measures what otelllm costs an engine, beside the two things that
// it replaces. docs/performance.md gives the method.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

func main() {
	size := flag.Int("batch", 256, "the batch `size` that is summed up in the last lines, or profiled")
	rounds := flag.Int("rounds", 25, "rounds at that size, of which the median is reported; other sizes get a fifth")
	length := flag.Duration("round", 250*time.Millisecond, "length of a round")
	short := flag.Bool("short", false, "measure only that size")
	profile := flag.Float64("profile", -1, "in place of measuring, write cpu.prof for otelllm at this sampling `ratio`")
	reversed := flag.Bool("reversed", false, "profile with the outputs in reversed order")
	decodeRest := flag.Bool("decode-rest", false, "profile with Step.DecodeRest")
	flag.Parse()
	if *size < 1 || *rounds < 1 || *length <= 0 {
		log.Fatal("-batch, -rounds and -round must be above zero")
	}
	// The exporter must be the one that discards, whatever the shell has set.
	os.Clearenv()
	fmt.Printf("%s, %d cores, %s\n", runtime.GOARCH, runtime.GOMAXPROCS(0), runtime.Version())

	if *profile >= 0 {
		out := must(os.Create("cpu.prof"))
		check(pprof.StartCPUProfile(out))
		fmt.Println(measure(newOurs(load{*size, *reversed, *decodeRest}, *profile, discard), 20**length).cpu)
		pprof.StopCPUProfile()
		check(out.Close())
		return
	}
	if !*short {
		concurrentOutputs(64)
		stepsWhileScraped(8 * *length)
		stepsWhilePolled(8 * *length)
		exportedBytes()
		for _, other := range []int{1, 32, 2048} {
			compareAt(load{size: other}, max(1, *rounds/5), *length)
			compareAt(load{size: other, reversed: true}, max(1, *rounds/5), *length)
			compareAt(load{size: other, decodeRest: true}, max(1, *rounds/5), *length)
		}
	}
	sampled, full := compareAt(load{size: *size}, *rounds, *length)
	sampledReversed, fullReversed := compareAt(load{size: *size, reversed: true}, *rounds, *length)
	sampledRest, fullRest := compareAt(load{size: *size, decodeRest: true}, *rounds, *length)
	recorded := recorderCost(load{size: *size}, *rounds, *length)
	fmt.Printf("\nrecorder_on_vs_off %.2f", recorded)
	fmt.Printf("\nsampled_vs_client_golang_reversed %.2f\nfull_vs_stock_otel_reversed %.2f\n", sampledReversed, fullReversed)
	fmt.Printf("sampled_vs_client_golang_decode_rest %.2f\nfull_vs_stock_otel_decode_rest %.2f\n", sampledRest, fullRest)
	fmt.Printf("sampled_vs_client_golang %.2f\nfull_vs_stock_otel %.2f\n", sampled, full)
}

func compareAt(l load, rounds int, length time.Duration) (sampled, full float64) {
	printHeading(l)
	sampled = compare(rounds, length,
		entrant{"otelllm, 1% sampled", func() contender { return newOurs(l, 0.01, discard) }},
		entrant{"client_golang", func() contender { return newPlainMetrics(l) }})
	full = compare(rounds, length,
		entrant{"otelllm, all exported", func() contender { return newOurs(l, 1, discard) }},
		entrant{"stock OpenTelemetry", func() contender { return newStockOTel(l) }})
	return sampled, full
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
