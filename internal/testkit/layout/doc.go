// Package layout holds the tests of who may import what, so that the folders go
// on telling the SDK from its tools.
package layout
