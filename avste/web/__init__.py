"""`avste live`: a page that enhances a camera and a microphone, and the server behind it."""
