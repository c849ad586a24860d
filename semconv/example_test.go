package semconv_test

import (
	"fmt"

	"github.com/otelllm/otelllm-go/semconv"
)

func ExampleTokenBuckets() {
	fmt.Println(semconv.TokenBuckets(4096))
	// Output: [1 2 5 10 20 50 100 200 500 1000 2000]
}
