package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
)

// maxMembers bounds each object and list in a request.
const maxMembers = 4096

// splitObject returns the members of an object, and with an error those before the fault.
// Unlike json.Unmarshal it refuses a repeated name, one of whose values would be lost.
func splitObject(text []byte) (map[string]json.RawMessage, error) {
	members := map[string]json.RawMessage{}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return members, errors.New("it does not start with {")
	}
	for decoder.More() {
		var value json.RawMessage
		token, err := decoder.Token()
		name, _ := token.(string)
		if err == nil {
			err = decoder.Decode(&value)
		}
		if err != nil {
			return members, err
		} else if members[name] != nil {
			return members, fmt.Errorf("%.60q is given twice", name)
		} else if len(members) == maxMembers {
			return members, fmt.Errorf("it has more than %d members", maxMembers)
		}
		members[name] = value
	}
	if _, err := decoder.Token(); err != nil {
		return members, errors.New("it does not end with }")
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return members, errors.New("there is more after the }")
	}
	return members, nil
}

func unmarshal(value json.RawMessage, into any, expected string) error {
	if json.Unmarshal(value, into) != nil {
		return errors.New("it must be " + expected)
	}
	return nil
}

func words(value json.RawMessage, expected string) (list []string, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(value))
	if token, _ := decoder.Token(); token != json.Delim('[') {
		return nil, errors.New("it must be " + expected)
	}
	for decoder.More() {
		token, _ := decoder.Token() // the whole has been checked
		word, isString := token.(string)
		if !isString {
			return nil, errors.New("it must be " + expected)
		} else if len(list) == maxMembers {
			return nil, fmt.Errorf("it has more than %d members", maxMembers)
		}
		list = append(list, word)
	}
	return list, nil
}

// scalar reads a string, or a number or boolean as it was written.
func scalar(value json.RawMessage) (text string, err error) {
	switch value[0] {
	case '"':
		err = json.Unmarshal(value, &text)
	case '{', '[', 'n':
		err = errors.New("it must be a string or a number")
	default:
		text = string(value)
	}
	return text, err
}

// object reads an object, in which null stands for a member that is not there.
func object(value json.RawMessage) (map[string]json.RawMessage, error) {
	if value[0] != '{' {
		return nil, errors.New("it must be an object")
	}
	members, err := splitObject(value)
	dropNulls(members)
	return members, err
}

func dropNulls(members map[string]json.RawMessage) {
	maps.DeleteFunc(members, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
}

func scalars(value json.RawMessage) (map[string]string, error) {
	members, err := object(value)
	if err != nil {
		return nil, err
	}
	texts := make(map[string]string, len(members))
	for name, member := range members {
		if texts[name], err = scalar(member); err != nil {
			return nil, fmt.Errorf("%.60q: %w", name, err)
		}
	}
	return texts, nil
}
