// Package cause works out why each request took the time that it did.
//
// An engine has one [Ledger], and each of its requests an [Account]. As a step ends,
// the ledger divides its turn: the step with the pause before it. What that time was
// to a request depends only on its standing: decoding in the step, left out of it, or
// waiting for admission. So the ledger keeps a running total of causes for each
// standing, and an account takes the difference between two readings. A step does
// nothing for the requests whose standing stays the same.
//
// A request that is in no step has no turns. Its causes are an [Estimate].
package cause
