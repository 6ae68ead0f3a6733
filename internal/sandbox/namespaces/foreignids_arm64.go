package namespaces

var olderIDCalls [0]idCall
