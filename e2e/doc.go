// Package e2e tests otelllm against real servers. It is a module of its
// own so that what these tests import stays out of the SDK's dependencies.
//
// Run it with "make test-integration", which installs the servers first. A test
// whose server is missing fails; none is skipped.
package e2e
