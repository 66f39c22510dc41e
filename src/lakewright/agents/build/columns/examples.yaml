# Worked examples of single columns, shown to a small model as earlier turns.
columns:
  - columns: ward_label text, ward_id number, stay_reason text
    request: "ward_name: What the ward is called."
    sql: ward_label
  - columns: loan_started date, loan_id number, loan_fee number
    request: "latest_loan: When the member last borrowed a book."
    sql: MAX(loan_started)
  - columns: weight_grams number, height_cm number
    request: "weight: The parcel's weight. Convert it to kilograms."
    sql: weight_grams / 1000
  - columns: visit_id number, visit_day date, name text
    request: "number_of_visits: How many visits the patient has made."
    sql: COUNT(visit_id)
  - columns: adult_tickets number, child_tickets number, price number
    request: "tickets: Adult and child tickets sold."
    sql: adult_tickets + child_tickets
  - columns: trip_km number, trip_id number, trip_vehicle text
    values: trip_vehicle has 'van'
    request: "van_km: The distance that the driver covered by van."
    sql: SUM(CASE WHEN trip_vehicle = 'van' THEN trip_km ELSE 0 END)
  - columns: admitted timestamp, discharged timestamp
    request: "days_in_care: Days from admission to discharge."
    sql: DATE_DIFF('day', admitted, discharged)
  - columns: state text, seats number
    values: state has 'cancelled'
    request: "Rows to keep: Leave out cancelled flights."
    sql: state <> 'cancelled'
  - columns: read_on date, reading number, meter_id number
    request: "reading_day: The day of the reading."
    sql: read_on
