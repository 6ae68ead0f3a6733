package walls

var olderIDCalls [0]idCall
