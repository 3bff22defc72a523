size: 1
text:
  greeting: hello
