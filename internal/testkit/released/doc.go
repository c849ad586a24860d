// Package released holds the tests that keep a release's promise to programs:
// the Go API, span and attribute names, and metrics with their labels and
// buckets. Those for flags and stored files are beside the command.
package released
