// Package stepmodel learns how long an engine's steps take for what they contain,
// and divides each step's time by that.
//
// A step costs a rising curve in its tokens, another in its decoding tokens, and so
// much for each token of context, each token of prefill and each pair of tokens that
// the prefill's attention relates. The curves are piecewise linear, since a GPU's is
// flat at first and a mixture of experts' is concave. Each may have one cliff, as
// where a batch leaves its CUDA graphs. A [Fit] has the least relative error among
// those in which more work never takes less time.
//
// A [Model] follows a running engine. It keeps a bounded sample of healthy steps,
// refits them ever more seldom, and has three rules for a step that took too long:
//
//   - A step larger than any seen may cost more in proportion, and no more. Just after
//     a stall, it may cost only what the fit says.
//   - Beyond that, a step that took far too long is a stall. While steps keep taking
//     too long, their excess is a slowdown. Neither teaches anything, until the
//     slowdown has lasted for [NewNormalAfter].
//   - If only loads that the model has hardly seen are slow, and keep being so, the
//     model is at fault, and learns them. It unlearns them if smaller batches or the
//     prefill then prove to be slower too.
//
// A fixed delay in each step that begins just as the batch reaches a new size looks like
// a cliff, and a cliff that is first met during a slowdown looks like part of it.
//
// [Review] applies the same rules to a whole trace, and [Bootstrap] fits it.
//
// Nothing here is safe for concurrent use, but a Fit, which never changes.
package stepmodel
