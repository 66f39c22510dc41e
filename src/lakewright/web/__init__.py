"""`lakewright ui`: a Streamlit app over the Python API."""
