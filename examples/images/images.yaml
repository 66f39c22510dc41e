# Prepares an image dataset. Put your pictures in photos/LABEL/ first.
version: 1
name: images
steps:
  - {id: photos, op: extract, source: photos/, options: {format: files}}
  - id: labelled
    op: sql
    inputs: [photos]
    query: select *, split_part(path, '/', 1) as label from photos
  - id: jpegs
    op: tool
    tool: convert_image
    inputs: [labelled]
    columns: {path: path, content: content}
    args: {to: jpg}
    on_error: set_aside   # files that are no images
  - {id: squares, op: tool, tool: resize_image, inputs: [jpegs], columns: {content: content}, args: {width: 224}}
  - {id: save, op: load, inputs: [squares], destination: dataset/, options: {format: files}}
