// Package api holds the test that no public package breaks a program written
// against a release. It is a module of its own, so that users of the SDK do not
// depend on the tools that it needs.
//
// Each release's API is kept in testdata as the compiler's export data, so the
// test needs no history. To add a release, check it out anywhere and run:
//
//	go test -C tools/api -record NAME -from /path/to/the/checkout
package api
