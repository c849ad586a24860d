package export

import (
	"regexp"
	"strings"
)

// formulaSigns start a formula; the wide forms do so in East Asian locales.
const formulaSigns = "=+-@＝＋－＠"

// formulaStart matches a sign wherever a cell may begin. A spreadsheet splits
// lines at its locale's separator, and then does not honor quotes that were
// written for commas. It may also drop the spaces and quotes before the sign.
var formulaStart = regexp.MustCompile(`(^|[,;\t])([ "]*[=+\-@＝＋－＠])`)

// defuse puts an apostrophe before whatever a spreadsheet could run.
func defuse(text string) string {
	if !strings.ContainsAny(text, formulaSigns) {
		return text
	}
	return formulaStart.ReplaceAllString(text, "$1'$2")
}
