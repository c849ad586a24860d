// Package soak holds the proxy and ingest to what a month unattended needs, by
// running them hard through rotation, signals and a full disk. It has only tests,
// which `make soak-servers` runs, on Linux.
package soak
