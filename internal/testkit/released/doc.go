// Package released holds the tests that keep a release's promise of names: spans
// and attributes, and metrics with their labels and buckets. Those for flags and
// stored files are beside the command, and that for the Go API is in tools/api.
package released
