"""What Streamlit runs. It has a folder to itself, since Streamlit puts that on the import path."""

from lakewright.web.app import main

main()
