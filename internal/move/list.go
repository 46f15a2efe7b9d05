package move

import "encoding/json"

// A Fence is a schema that a move has closed on some server.
type Fence struct {
	Schema string
	// MovedTo names the host that the schema went to. It is empty while the move is unfinished.
	MovedTo string
}

// ListFences returns the fences that an account can see, among the schemas that pick accepts.
// column runs a query, and returns its only column.
func ListFences(column func(query string) ([]string, error), pick func(schema string) bool) (fences []Fence, err error) {
	schemas, err := column("SELECT table_schema FROM information_schema.tables WHERE table_name = '" + recordTable + "' ORDER BY 1")
	if err != nil {
		return nil, err
	}
	for _, schema := range schemas {
		if !pick(schema) {
			continue
		}
		texts, err := column("SELECT record FROM " + quote(schema) + "." + recordTable)
		if number(err) == noSuchTable { // the fence has just been lifted
			continue
		}
		if err != nil && number(err) == 0 {
			return nil, err
		}
		// Even a record that cannot be read shows that there is a fence.
		fence := Fence{Schema: schema}
		var r record
		if len(texts) > 0 && json.Unmarshal([]byte(texts[0]), &r) == nil && r.isFinal() {
			fence.MovedTo = r.Peer
		}
		fences = append(fences, fence)
	}
	return fences, nil
}
